package ringbuf

// amd64 reorders neither two loads nor two stores, but see memory.fill.

func loadFence()  {}
func storeFence() {}
