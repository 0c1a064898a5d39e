package wire

// NodeInfo is a node in the registry.
type NodeInfo struct {
	Name string `json:"name"`
	// Address is where clients reach it.
	Address string `json:"address"`
	// Weight is its share of new clients, against the other nodes' weights.
	Weight int `json:"weight"`
	// Grey means that an operator has greyed it out, so that no client chooses it.
	Grey bool `json:"grey"`
	// Up means that its heartbeat is heard.
	Up bool `json:"up"`
	// Queues and Feeds are what it serves, by name.
	Queues []string `json:"queues"`
	Feeds  []string `json:"feeds"`
}
