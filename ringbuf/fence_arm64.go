package ringbuf

// loadFence completes earlier loads before later ones.
func loadFence()

// storeFence makes earlier stores visible before later ones.
func storeFence()
