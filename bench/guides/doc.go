// Package guides tests the manual. Each test of a guide takes the files and commands out of its page in docs/guides,
// and follows them in a lab. The tests know Weir only as a reader does, by its programs and its packets.
package guides
