package main

// foreignCalls has none to make: a 64-bit Arm process has no way into the 32-bit table.
func foreignCalls() {}
