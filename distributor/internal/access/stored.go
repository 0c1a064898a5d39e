package access

// Stored is an identity that outlives its connection. It holds no secret and no
// right. Its JSON is on users' disks, so it must always be read.
type Stored struct {
	Proof  string   `json:"proof"`
	Name   string   `json:"name,omitempty"`
	Token  string   `json:"token_id,omitempty"`
	Names  []string `json:"certificate_names,omitempty"`
	UID    int      `json:"uid"`
	Groups []int    `json:"groups,omitempty"`
	Local  bool     `json:"local,omitempty"`
}

// proofNames leaves out the bus itself, whose rights nothing stored can have.
var proofNames = map[proof]string{anonymous: "anonymous", byUser: "user", byToken: "token", byCertificate: "certificate", byConfiguration: "configuration"}

// Stored returns the form in which to keep the identity.
func (id Identity) Stored() Stored {
	return Stored{proofNames[id.proof], id.name, id.token, id.names, id.uid, id.groups, id.local}
}

// Identity undoes Identity.Stored. An unknown proof gives nobody.
func (s Stored) Identity() Identity {
	for proof, name := range proofNames {
		if name == s.Proof {
			return Identity{proof, s.Name, s.Token, s.Names, s.UID, s.Groups, s.Local}
		}
	}
	return Identity{}
}
