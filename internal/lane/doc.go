// Package lane puts ringbuf on shared memory. A [Writer] makes a lane, the
// distributor admits readers through a [Mapping], and a [Follower] turns the
// lane into messages for a session's subscriptions, joining and healing from
// the image table.
//
// A lane is three descriptors: its memory, its reader table and its lifeline.
// The kernel frees all of it when the last process lets go.
package lane
