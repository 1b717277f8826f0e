-- Opens every script. A script is a row of these files, as script.rs lists them.
--
-- KEYS     every key of a batch of lists, each once. The files name a key by its position here.
-- ARGV[1]  the lists, as wire/batch.rs describes them
-- Reply    `now` and the answers in one string, or a pair of that and whatever was set aside
--
-- Redis rolls nothing back, so a list is read and decided before any of it is written.
-- Numbers are doubles, which hold every integer up to MAX_COUNT exactly.

-- `scan(layout, text, position)` returns the fields found there, then the next position.
local call, pack, scan = redis.call, struct.pack, struct.unpack
-- Numbers go to Redis as `format('%d')`: it writes large ones in a form that it then refuses.
local format, type, unpack = string.format, type, unpack
local KEYS, input = KEYS, { cmsgpack.unpack(ARGV[1]) }
-- Both came with Redis 7.
local has_pexpiretime = redis.REDIS_VERSION_NUM

-- As in core's bounds.rs. NEVER is the deadline of a key that has none.
local MAX_COUNT, NEVER = 2 ^ 53 - 1, 2 ^ 48 - 1

-- A fault is raised as its number in `FAULTS` in wire/reply.rs, with `error(fault, 0)`.
local PAST_EXPIRY, NOT_A_VALUE, NOT_A_HASH, NOT_THIS_METER, NOT_AN_ID = 1, 2, 3, 4, 5
local NOT_A_COUNTER, OVERFLOW, TOO_MANY_FIELDS, ID_REUSED, UNREADABLE = 6, 7, 8, 9, 10
local TOO_MANY_HOLDERS = 11

-- By code: function(key, its own argument, its terms...). It returns its answer, and whether it
-- refused. One that refuses or raises a fault changes nothing. Answers are outcomes as core's
-- outcome_format.rs packs them, unless the operation says otherwise.
local operations = {}

local function clock()
  local time = call('TIME')
  local micros = time[2] + 0
  return time[1] * 1000 + (micros - micros % 1000) / 1000
end

-- The whole batch runs at this one instant.
local now = clock()

local NOTHING, asides = '\0', nil

-- An answer that stands for `value`, which may be long or a table. False gives NOTHING.
local function aside(value)
  if not value then
    return NOTHING
  end
  asides = asides or {}
  asides[#asides + 1] = value
  return pack('<BH', 0xFF, #asides - 1)
end

-- The outcome of an admitted charge, from what its operation takes and returns.
local function admitted(nonce, cost, limit, used, reset_at, generation, anchor)
  local ADMITTED, left = 15, limit - (used < MAX_COUNT and used or MAX_COUNT) - cost
  return pack('<Bi8i8i8i8i8i8', ADMITTED, limit, left, reset_at, generation, anchor, nonce)
end
