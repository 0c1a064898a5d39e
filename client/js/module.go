// Package js holds the JavaScript client, so that a Go program can serve it.
package js

import _ "embed" // for the module

//go:embed tickbus.js
var module string

// Module returns the text of tickbus.js, an ES module with no dependencies.
func Module() string { return module }
