package call

// freeAbandoned does nothing, and goes with its two callers.
func freeAbandoned(uint64) {}
