package ringbuf

// amd64 reorders neither two loads nor two stores.

func loadFence()  {}
func storeFence() {}
