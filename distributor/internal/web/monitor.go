package web

import (
	"embed"
	"net/http"
)

//go:embed monitor
var monitor embed.FS

// addMonitor serves the page's files, which hold no data and so need no token.
func (s *Server) addMonitor() {
	s.mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, monitor, "monitor/index.html") })
	s.mux.Handle("GET /monitor/{file}", http.FileServerFS(monitor))
}
