package cache

const haveCycles = true

// cycles reads the processor's time-stamp counter. Unlike the system clock, it
// does not wait for earlier instructions, so it overlaps with the lookup.
func cycles() uint64
