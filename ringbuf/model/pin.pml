// The ring: commits, new segments, pins, and a lossless writer's wait.
// It follows Writer.commit, makeRoom, Blocker, retire and openSegment, and
// Reader.Peek, Join, pin, Suspend and Borrow.
//
// It checks that a reader finds only its own segment's bytes, that it is lapped
// only if that segment was retired, that a holder is never lapped, and that the
// writer always finds a segment. A segment holds one record. There are two
// slots: a reader's, and one that has any pin each time that the writer looks.

mtype = {
	NoRetireFence,   // the 0 in the directory is only released
	NoPinFence,      // the pin is only released
	NoPinRelease,    // the handler's loads may come after the next pin
	NoCommitRelease, // the commit word is a plain store
	NoCommitAcquire, // the body may be loaded before the commit word
	NoHeadRelease,   // the head is a plain store
	NoNextRelease,   // so is the record that leads to the next segment
	NoFirstZero,     // a reused segment keeps its first commit word
	NoNextZero,      // or the one after a record
	NoSecondSpare,   // the pool is a segment short
	NoBlocker        // a lossless writer does not wait
}

#define WINDOW 2
#define POOL   (WINDOW + 2)
#define LAST   6 // segment

#define HEAD         0
#define PIN          1
#define HOLDS        2
#define DIRECTORY(n) (3 + (n) % WINDOW) // number * POOL + index
#define SEQ(index)   (5 + 4 * (index))
#define WORD(index)  (SEQ(index) + 1)
#define BODY(index)  (SEQ(index) + 2)
#define NEXT(index)  (SEQ(index) + 3)
#define WORDS        SEQ(POOL)
#define BUFFERS      2
#define DEPTH        6

#include "memory.pml"

bool lossless;
byte retired; // for the assertions alone

#define FREE(index) (numbers[index] <= retired && (numbers[index] == 0 || numbers[index] != pin && numbers[index] != other))

proctype writer(byte cpu) {
	byte head = 1, index, old, pin, other, holds, numbers[POOL];

	numbers[0] = 1;
	do
	:: store(BODY(index), head, PLAIN);
		if
		:: WITHOUT(NoNextZero)
		:: else -> store(NEXT(index), 0, RELEASE)
		fi;
		store(WORD(index), 1, UNLESS(NoCommitRelease, PLAIN, RELEASE));
		if
		:: head == LAST -> break
		:: else
		fi;

		// Blocker
		do
		:: !lossless || head < WINDOW || WITHOUT(NoBlocker) -> break
		:: else ->
			load(pin, PIN);
			if
			:: pin != 0 && pin < head - WINDOW + 2 -> load(holds, HOLDS)
			:: else -> holds = 0
			fi;
			if
			:: holds
			:: else -> pin = 0; break
			fi
		od;

		// retire
		old = index;
		if
		:: head < WINDOW -> index = head
		:: else ->
			retired = head + 1 - WINDOW;
			store(DIRECTORY(retired), 0, UNLESS(NoRetireFence, RELEASE, FENCED));
			load(pin, PIN);
			atomic {
				select (other : 0 .. LAST);
				index = (FREE(0) -> 0 : (FREE(1) -> 1 : (FREE(2) -> 2 : 3)));
				assert(FREE(index) && index < POOL - WITHOUT(NoSecondSpare));
				pin = 0; other = 0
			}
		fi;

		// openSegment
		head++;
		numbers[index] = head;
		store(SEQ(index), head - 1, PLAIN);
		if
		:: WITHOUT(NoFirstZero)
		:: else -> store(WORD(index), 0, RELEASE)
		fi;
		store(DIRECTORY(head), head * POOL + index, FENCED);
		store(HEAD, head, UNLESS(NoHeadRelease, PLAIN, FENCED));
		store(NEXT(old), 1, UNLESS(NoNextRelease, PLAIN, RELEASE));
		old = 0
	od;
	flush()
}

inline check(at, want) {
	load(got, at);
	assert(got == want);
	assert(!lossless || memory[HEAD] <= number + WINDOW); // Settled
	got = 0
}

inline await(at) {
	do
	:: load(got, at);
		if
		:: got != 0 -> got = 0; break
		:: else
		fi
	:: !lossless -> goto join // as when it finds that the head has run away
	:: !lossless -> store(PIN, LAST, FENCED); goto pin // another reader's turn at the slot, and then Borrow
	:: lossless -> // Suspend, and then Slot.Hold. Nothing waits for it until it has joined.
		suspended = true;
		store(HOLDS, 0, FENCED); store(PIN, 0, FENCED); store(HOLDS, 1, FENCED);
		goto join
	od
}

proctype reader(byte cpu) {
	byte number, index, got;
	bool suspended;

	// Slot.Reset, at any time
	if
	:: lossless -> store(PIN, 1, FENCED); store(HOLDS, 1, FENCED); flush()
	:: else
	fi;
	if
	:: !lossless || memory[HEAD] == 1 -> number = 1; goto pin
	:: skip
	fi;
join:
	index = 0;
	load(number, HEAD);
pin:
	store(PIN, number, UNLESS(NoPinFence, RELEASE, FENCED));
	load(got, DIRECTORY(number));
	if
	:: got / POOL == number -> index = got % POOL; got = 0; suspended = false
	:: else -> assert(number <= retired && (!lossless || suspended)); got = 0; goto join
	fi;
	check(SEQ(index), number - 1);
	if
	:: WITHOUT(NoCommitAcquire) -> load(got, BODY(index)); assert(got == number || memory[WORD(index)] == 0)
	:: else
	fi;
	await(WORD(index));
	if
	:: WITHOUT(NoPinRelease) && memory[NEXT(index)] -> store(PIN, number + 1, FENCED)
	:: else
	fi;
	check(BODY(index), number);
	await(NEXT(index));
	number++;
	index = 0;
	goto pin
}

init {
	atomic {
		pick_mutant();
		select (lossless : 0 .. 1);
		memory[HEAD] = 1;
		memory[DIRECTORY(1)] = 1 * POOL;
		run writer(0);
		run reader(1)
	}
}
