package tickfile

// cachedSlots is about the largest table that stays in a core's own cache.
const cachedSlots = 1 << 16

// warm loads the slots that the next batch of messages will need. Taken in
// turn, each message waits for memory twice; here the waits overlap, because no
// load depends on the one before. It changes nothing, so it may guess wrong.
func (d *itch) warm() {
	var orders, levels [2 * itchBatch]uint64
	ids, keys := orders[:0], levels[:0]
	window := d.in.window
	for range itchBatch {
		if len(window) <= itchPrefix {
			break
		}
		size := itchPrefix + int(itchSizes[window[2]])
		if size == itchPrefix || size > len(window) {
			break
		}
		switch m := window[itchPrefix:size]; m[0] {
		case 'A', 'F':
			topic := int(d.byLocate[be.Uint16(m[1:])]) - 1
			ids = append(ids, be.Uint64(m[11:]))
			keys = append(keys, uint64(newLevelKey(topic, m[19] == 'S', uint64(be.Uint32(m[32:])))))
		case 'U':
			ids = append(ids, be.Uint64(m[11:]), be.Uint64(m[19:]))
		case 'D', 'X', 'E', 'C':
			ids = append(ids, be.Uint64(m[11:]))
		}
		window = window[size:]
	}
	d.books.orders.touch(ids)
	for _, id := range ids {
		if order := &d.books.orders.slots[d.books.orders.find(id)]; order.count != 0 && len(keys) < cap(keys) {
			keys = append(keys, order.wide)
		}
	}
	d.books.levels.touch(keys)
}
