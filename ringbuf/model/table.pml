// One topic's entry in the image table. It follows table.applyTo and all that it
// calls, and Reader.Join, ReadState and copyEntry.
//
// It checks that a state which a reader accepts is the topic's true state at the
// position that it gives, and includes all that the reader has passed; and that
// if the writer stopped for good while an entry is busy, the ring would have the
// image. The topic starts with an image at position 1, and any three records
// follow. A body is the set of positions that went into it. A log holds one
// delta, and another topic writes over each block as soon as it is freed.

mtype = {
	NoSpoil,          // an overwrite does not begin with position 0
	NoSpoilRelease,   // that 0 may pass the image's commit
	NoSpoilFence,     // the new image may pass that 0
	NoImageRelease,   // the position that ends an overwrite is a plain store
	NoAppendRelease,  // so are the sizes after a delta
	NoRefRelease,     // so is the ref
	NoMarkRelease,    // so is the mark
	NoAppliedRelease, // so is applied
	NoRefFence,       // stores to the old block may pass the ref
	NoChangeCount,    // the ref is the block alone
	NoBusyRef,        // replace does not mark the entry busy
	NoFoldAside,      // a folded image is written in place
	NoPosAcquire,     // the copy may be made before the position is loaded
	NoLoadFence,      // or after the guards are loaded again
	NoPosCheck,       // the position is not loaded again
	NoMarkCheck,      // nor the mark
	NoRefCheck        // nor the ref
}

#define LAST 4 // position

#define COMMITS      0 // position of the newest record
#define APPLIED      1
#define REF          2 // changes * 4 + block
#define MARK         3 // position * 8 + condition
#define POS(block)   (4 * (block))
#define SIZES(block) (POS(block) + 1) // deltas in the log
#define BODY(block)  (POS(block) + 2)
#define LOG(block)   (POS(block) + 3) // the delta's position
#define WORDS        POS(3)
#define BUFFERS      1
#define DEPTH        6

#define BUSY    3 // in place of block 1 or 2
#define FOREIGN 7 // a position, and a body, of another topic

// Kinds of record. The statuses are also conditions.
#define LIVE    0
#define STALE   1
#define DELETED 2
#define IMAGE   3
#define DELTA   5

#define ORPHANED 4
#define VOIDS(c) ((c) & (ORPHANED | DELETED))

#define WITH_STATUS(c, s) (s == DELETED -> DELETED : (c) & ORPHANED | s)
#define WITH_ORPHAN(c)    ((c) & DELETED -> ORPHANED : (c) | ORPHANED)

#include "memory.pml"

byte kind[LAST + 1]; // by position; set before the commit

// The writer's side.

inline set_ref(to) {
	changes = changes + !WITHOUT(NoChangeCount);
	store(REF, changes * 4 + to, UNLESS(NoRefRelease, PLAIN, RELEASE));
	store_fence(NoRefFence)
}

inline write_block(b, image, p) {
	store(SIZES(b), 0, PLAIN);
	store(BODY(b), image, PLAIN);
	store(POS(b), p, UNLESS(NoImageRelease, PLAIN, RELEASE))
}

inline flip() {
	set_ref(fresh);
	if
	:: block != 0 && block != fresh -> write_block(block, FOREIGN, FOREIGN)
	:: else
	fi;
	block = fresh; fresh = 0
}

inline overwrite() {
	if
	:: WITHOUT(NoSpoil)
	:: else -> store(POS(block), 0, UNLESS(NoSpoilRelease, PLAIN, RELEASE))
	fi;
	store_fence(NoSpoilFence);
	write_block(block, body, pos)
}

inline mark(c) {
	condition = c;
	store(MARK, pos * 8 + condition, UNLESS(NoMarkRelease, PLAIN, RELEASE));
	if
	:: VOIDS(condition) && block != 0 -> flip()
	:: else
	fi
}

#define OTHER_BLOCK (block == 1 -> 2 : 1)

inline apply_image() {
	d_step { body = 1 << pos; image_pos = pos; logged = 0 }
	if
	:: block != 0 && condition == 0 -> overwrite()
	:: skip -> // replace
		if
		:: block != 0 && condition != 0 -> fresh = block
		:: fresh = OTHER_BLOCK
		fi;
		if
		:: WITHOUT(NoBusyRef)
		:: else -> set_ref(BUSY)
		fi;
		write_block(fresh, body, pos);
		store(MARK, 0, RELEASE);
		condition = 0;
		flip()
	fi
}

inline apply_delta() {
	if
	:: block == 0 -> mark(WITH_ORPHAN(condition))
	:: block != 0 && logged == 0 ->
		if
		:: fresh = OTHER_BLOCK; write_block(fresh, body, image_pos); flip() // enlarge
		:: skip
		fi;
		store(LOG(block), pos, PLAIN);
		store(SIZES(block), 1, UNLESS(NoAppendRelease, PLAIN, RELEASE));
		logged = pos
	:: block != 0 -> // fold
		d_step { body = body | 1 << pos | (logged -> 1 << logged : 0); image_pos = pos; logged = 0 }
		if
		:: WITHOUT(NoFoldAside) -> overwrite()
		:: else -> fresh = OTHER_BLOCK; write_block(fresh, body, pos); flip()
		fi
	fi
}

proctype writer(byte cpu) {
	byte committed = 1, pos = 1, block = 1, body = 1 << 1, image_pos = 1, logged, condition, changes, fresh;

	// It loads nothing, so it may as well run whenever its buffer has room.
	atomic {
		do
		:: committed < LAST ->
			committed++;
			if
			:: kind[committed] = IMAGE
			:: kind[committed] = DELTA
			:: kind[committed] = STALE
			:: kind[committed] = DELETED
			:: kind[committed] = LIVE
			fi;
			store(COMMITS, committed, RELEASE)
		:: pos < committed ->
			pos++;
			if
			:: kind[pos] == IMAGE -> apply_image()
			:: kind[pos] == DELTA -> apply_delta()
			:: else -> mark(WITH_STATUS(condition, kind[pos]))
			fi;
			store(APPLIED, pos, UNLESS(NoAppliedRelease, PLAIN, RELEASE))
		:: pos == LAST -> break
		od;
		flush()
	}
}

// The reader's side. It stores nothing. Its copy is of plain loads, which
// happen in any order and at any time until the load fence.

inline copy_one() {
	if
	:: d_step { to_copy & 1; body = memory[BODY(ref % 4)]; to_copy = to_copy & ~1 }
	:: d_step { to_copy & 2; logged = memory[LOG(ref % 4)]; to_copy = to_copy & ~2 }
	fi
}

inline load_again(at, first, name) {
	do
	:: copy_one()
	:: atomic {
		to_copy == 0 || WITHOUT(NoLoadFence);
		if
		:: memory[at] == first || WITHOUT(name) -> break
		:: else -> goto done
		fi
	}
	od
}

// State.apply, for the records above one position and up to another.
inline replay(b, c, from, to) {
	i = from;
	do
	:: i < to ->
		i++;
		if
		:: kind[i] == IMAGE -> b = 1 << i; c = 0
		:: kind[i] == DELTA && b == 0 -> c = WITH_ORPHAN(c)
		:: kind[i] == DELTA && b != 0 -> b = b | 1 << i
		:: else -> c = WITH_STATUS(c, kind[i])
		fi;
		b = (VOIDS(c) -> 0 : b)
	:: else -> break
	od
}

#define IMAGE_IN(from, to) (IS_IMAGE(2, from, to) || IS_IMAGE(3, from, to) || IS_IMAGE(4, from, to))
#define IS_IMAGE(p, from, to) (p > from && p <= to && kind[p] == IMAGE)

hidden byte true_body, true_condition;

inline check() {
	d_step {
		body = body | (sizes -> 1 << logged : 0);
		pos = MAX(MAX(pos, logged), marked / 8);
		marked = marked % 8;
		assert(pos <= memory[COMMITS]);
		applied = MAX(pos, applied);
		replay(body, marked, applied, passed);
		passed = MAX(pos, passed);
		true_body = 0; true_condition = 0;
		replay(true_body, true_condition, 0, passed);
		assert(body == true_body && marked == true_condition)
	}
}

proctype reader() provided (buffers[0].size == DEPTH || buffers[0].draining || memory[APPLIED] == LAST) {
	byte passed, applied, marked, ref, pos, sizes, to_copy, body, logged;

	passed = memory[COMMITS];
	applied = memory[APPLIED];
	atomic {
		if
		:: passed = memory[COMMITS] // it reads on, and remembers
		:: skip
		fi;
		if
		:: IMAGE_IN(applied, passed) -> goto done // the table is not needed
		:: else
		fi
	}
	marked = memory[MARK];
	atomic {
		ref = memory[REF];
		if
		:: ref % 4 == BUSY -> assert(IMAGE_IN(passed, memory[COMMITS])); goto done
		:: ref % 4 != BUSY && (ref % 4 == 0 || VOIDS(marked % 8)) -> goto copied
		:: else -> body = UNLESS(NoPosAcquire, memory[BODY(ref % 4)], 0)
		fi
	}
	atomic {
		pos = memory[POS(ref % 4)];
		if
		:: pos == 0 -> assert(memory[REF] != ref || IMAGE_IN(passed, memory[COMMITS])); goto done
		:: else
		fi
	}
	atomic { sizes = memory[SIZES(ref % 4)]; to_copy = 2 * sizes + !WITHOUT(NoPosAcquire) }
	load_again(POS(ref % 4), pos, NoPosCheck);
copied:
	load_again(MARK, marked, NoMarkCheck);
	load_again(REF, ref, NoRefCheck);
	do
	:: copy_one()
	:: atomic { to_copy == 0; check(); goto done }
	od;
done:
	skip
}

init {
	atomic {
		pick_mutant();
		kind[1] = IMAGE;
		memory[COMMITS] = 1; memory[APPLIED] = 1; memory[REF] = 1;
		memory[POS(1)] = 1; memory[BODY(1)] = 1 << 1;
		run writer(0);
		run reader()
	}
}
