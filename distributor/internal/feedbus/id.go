package feedbus

import "strings"

// A client's id on the bus is 32 hexadecimal digits, and its UUID is the same
// digits with dashes. So the mapping has no state, and holds on any bus.
const idSize = 32

// uuidOf returns "" for what is not a client's id, as another bus might pass on.
func uuidOf(id string) string {
	if len(id) != idSize || strings.Trim(id, "0123456789abcdef") != "" {
		return ""
	}
	return id[:8] + "-" + id[8:12] + "-" + id[12:16] + "-" + id[16:20] + "-" + id[20:]
}

// idOf returns "" for what is not a UUID.
func idOf(uuid string) string {
	uuid = strings.ToLower(uuid)
	if id := strings.ReplaceAll(uuid, "-", ""); uuidOf(id) == uuid {
		return id
	}
	return ""
}
