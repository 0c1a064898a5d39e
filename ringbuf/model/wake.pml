// Waking sleepers. It follows Writer.release, releaseFenced and wake, Bell, and
// Session.sleep in package client.
//
// It checks that, wherever the writer stops publishing, no reader is left asleep
// with a record unread. The long sleep has no timer here, so a lost wake-up is
// for ever. The one assumption about time is the code's own: a commit that is in
// flight when the short sleep begins is visible when its timer fires.

mtype = {
	NoCommitFence,   // commits are only released, although the lane says otherwise
	NoLowerFence,    // fenced = 0 is only released
	NoArmFence,      // a reader may load fenced before it has armed the bell
	NoShortSleep,    // a reader that sees fenced = 0 does not look again
	NoLastLook,      // a reader does not look between arming and the long sleep
	NoCountingBell   // ringing clears the low bit, rather than adding 1
}

#define READERS        2
#define MESSAGES       5
#define FENCED_COMMITS 2 // for 64

#define COMMITS   0 // commit words are released in order, so a count stands for them
#define BELL      1
#define IS_FENCED 2
#define WORDS     3
#define BUFFERS   1
#define DEPTH     4

#include "memory.pml"

byte published;
byte seen[READERS];
bool waiting[READERS]; // in the kernel, on the bell

proctype writer(byte cpu) {
	byte fences, bell;

	do
	:: published < MESSAGES ->
		published++;
		if
		:: fences == 0 -> store(COMMITS, published, RELEASE)
		:: else ->
			store(COMMITS, published, UNLESS(NoCommitFence, RELEASE, FENCED));
			fences--;
			if
			:: fences == 0 -> store(IS_FENCED, 0, UNLESS(NoLowerFence, RELEASE, FENCED))
			:: else
			fi
		fi;
		load(bell, BELL);
		if
		:: bell & 1 ->
			if
			:: fences == 0 -> store(IS_FENCED, 1, FENCED)
			:: else
			fi;
			fences = FENCED_COMMITS;
			// Ring. Arming does not change an odd bell, so the swap succeeds.
			flush();
			memory[BELL] = UNLESS(NoCountingBell, bell - 1, bell + 1);
			d_step { waiting[0] = false; waiting[1] = false }
		:: else
		fi;
		bell = 0
	:: break
	od;
	flush()
}

// A reader's only store is the atomic one to the bell, so it needs no buffer.
proctype reader(byte me) {
	byte armed, is_fenced, in_flight;

	do
	:: d_step { seen[me] = memory[COMMITS]; armed = 0; is_fenced = 0 }
		if
		:: WITHOUT(NoArmFence) -> is_fenced = memory[IS_FENCED]
		:: else
		fi;
		d_step { memory[BELL] = memory[BELL] | 1; armed = memory[BELL] }
		is_fenced = UNLESS(NoArmFence, is_fenced, memory[IS_FENCED]);
		if
		:: !is_fenced && memory[COMMITS] == seen[me] && !WITHOUT(NoShortSleep) ->
			d_step { waiting[me] = memory[BELL] == armed; in_flight = published }
			d_step { !waiting[me] || memory[COMMITS] >= in_flight; waiting[me] = false; in_flight = 0 }
		:: else
		fi;
		if
		:: memory[COMMITS] == seen[me] || WITHOUT(NoLastLook) ->
			waiting[me] = memory[BELL] == armed;
end:			!waiting[me]
		:: else
		fi
	od
}

init {
	atomic { pick_mutant(); run writer(0); run reader(0); run reader(1) }
	timeout;
	assert(seen[0] == published && seen[1] == published)
}
