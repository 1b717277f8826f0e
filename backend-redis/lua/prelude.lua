-- Opens every script. A script is this file and the parts that its batch needs, in the order of
-- `Needs::parts` in script.rs, and Redis runs it from the top on each call. Each function that
-- it defines, and each local that one captures, is allocated anew. So what both scripts do for
-- every charge is written as blocks, which script.rs pastes over the `include` lines.
--
-- Redis rolls nothing back, so a list is read and decided in full before any of it is written.
-- Numbers are doubles, which hold every integer up to MAX_COUNT exactly.

-- `scan(layout, text, position)` returns the fields found there, then the next position.
local call, pack, scan = redis.call, struct.pack, struct.unpack
-- Numbers go to Redis as `format('%d')`: it writes large ones in a form that it then refuses.
local format = string.format
local KEYS, input = KEYS, ARGV[1]

local MAX_COUNT, INSTANT_LIMIT = 2 ^ 53 - 1, 2 ^ 48
local NONCE_SIZE = 8

-- A fault is raised as its number in `FAULTS` in wire/replies.rs, with `error(fault, 0)`.
local PAST_EXPIRY, NOT_A_VALUE, NOT_A_HASH, NOT_THIS_METER, NOT_AN_ID = 1, 2, 3, 4, 5
local NOT_A_COUNTER, OVERFLOW, TOO_MANY_FIELDS, ID_REUSED, UNREADABLE = 6, 7, 8, 9, 10

-- The whole batch runs at this one instant.
local time = call('TIME')
local micros = time[2] + 0
local now = time[1] * 1000 + (micros - micros % 1000) / 1000
