package web

import "github.com/tickbus/tickbus/internal/wire"

func (s *Server) addNodes() {
	s.handle("GET /api/v1/nodes", (*call).nodes)
	s.handle("POST /api/v1/nodes/set", (*call).setNode)
}

func (c *call) nodes() (any, error) {
	type node struct {
		Name    string `json:"name"`
		Address string `json:"address"`
		Weight  int    `json:"weight"`
		Grey    bool   `json:"grey"`
		Up      bool   `json:"up"`
	}
	nodes := []node{}
	if c.server.Registry != nil {
		all, err := c.server.Registry.List(c.ctx)
		if err != nil {
			return nil, err
		}
		for _, n := range all {
			nodes = append(nodes, node{n.Name, n.Address, n.Weight, n.Grey, n.Up})
		}
	}
	return map[string]any{"nodes": nodes}, nil
}

func (c *call) setNode() (any, error) {
	if !c.adminOfAll() {
		return nil, wire.Errorf(wire.Denied, "access denied: changing a node needs the admin right on every feed, which %v lacks; see 'tickbus token create --admin'", c.id)
	}
	var req struct {
		Name   string `json:"name"`
		Weight *int   `json:"weight"`
		Grey   *bool  `json:"grey"`
	}
	if err := c.body(&req); err != nil {
		return nil, err
	}
	if c.server.Registry == nil {
		return nil, wire.Errorf(wire.Unsupported, "the distributor is in no cluster; start it with --nats URL")
	}
	if err := c.server.Registry.Set(c.ctx, req.Name, req.Weight, req.Grey); err != nil {
		return nil, err
	}
	return c.nodes()
}
