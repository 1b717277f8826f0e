-- The batch's view of its keys: what Redis holds, under the writes made so far. Each key is read
-- at most once and written once, however many lists use it. Keys go by their position in KEYS.

-- Each key's deadline in Redis, which keeps a key through its deadline millisecond.
local NO_DEADLINE, NO_KEY = -1, -2
local stored_deadlines = {}
if redis.REDIS_VERSION_NUM then
  for key = 1, #KEYS do
    stored_deadlines[key] = call('PEXPIRETIME', KEYS[key])
  end
else
  -- 6.2 has only PTTL, which gives the exact deadline if the clock did not tick around it. `now`
  -- moves along, so that a key found at its end has ended by the time of the batch.
  for key = 1, #KEYS do
    repeat
      local before, ttl = now, call('PTTL', KEYS[key])
      if ttl >= 0 then
        time = call('TIME')
        now = time[1] * 1000 + math.floor(time[2] / 1000)
      end
      stored_deadlines[key] = ttl > 0 and now + ttl or ttl
    until now == before or ttl == 0
  end
end

-- A value is false (absent), a string, a hash, or UNREAD, which a list or set always stays.
-- A hash is a table of the fields that the batch has written. It adds to the hash in Redis if it
-- is the key's old value, and else replaces that.
local UNREAD = true
local NEVER = 0
local values, old_values, deadlines = {}, {}, {}
for key = 1, #KEYS do
  local deadline = stored_deadlines[key]
  local value = (deadline > now or deadline == NO_DEADLINE) and UNREAD
  values[key], old_values[key], deadlines[key] = value, value, deadline > now and deadline or NEVER
end

-- How many fields each hash has, where that is known.
local sizes = {}

-- By code: function(key, position in `input`), which returns the packed outcome, the position of
-- the next operation, and whether it refused. One that refuses or raises a fault changes nothing.
local operations = {}

local try, type = redis.pcall, type

-- What one MGET of all keys gave, once a list has needed a string. records.lua makes it empty,
-- since its reads may be large and are put off when the reply is full.
local strings

-- The live value at `key`. With `if_no_string`, any value but a string raises that fault.
local function load(key, if_no_string)
  local value = values[key]
  if value == UNREAD then
    strings = strings or call('MGET', unpack(KEYS))
    value = strings[key] or try('GET', KEYS[key])
    if type(value) == 'string' then
      values[key], old_values[key] = value, value
      return value
    end
    -- If it is a string after all, GET failed for another reason, which has to be raised.
    local kind = call('TYPE', KEYS[key]).ok
    value = kind == 'hash' and {} or kind == 'string' and call('GET', KEYS[key]) or UNREAD
    values[key], old_values[key] = value, value
  end
  if if_no_string and value and type(value) ~= 'string' then
    error(if_no_string, 0)
  end
  return value
end

-- Whether the current list may yet be cancelled after a write.
local undoable = false

local function put(key, value, deadline)
  if undoable then
    assign(values, key, value)
    assign(deadlines, key, deadline)
  else
    values[key], deadlines[key] = value, deadline
  end
end

-- Stores the hash at a key. Defined by hashes.lua, without which no hash changes.
local commit_hash

local function commit()
  local deleted = {}
  for key = 1, #KEYS do
    local value, deadline = values[key], deadlines[key]
    local keeps_deadline = (deadline == NEVER and NO_DEADLINE or deadline) == stored_deadlines[key]
    if not value then
      deleted[#deleted + 1] = old_values[key] and KEYS[key] or nil
    elseif value == UNREAD then
      -- Nothing has written it.
    elseif commit_hash and type(value) == 'table' then
      commit_hash(key, value, deadline, keeps_deadline)
    elseif keeps_deadline then
      if value ~= old_values[key] then
        call('SET', KEYS[key], value, 'KEEPTTL')
      end
    elseif deadline == NEVER then
      call('SET', KEYS[key], value)
    else
      call('SET', KEYS[key], value, 'PXAT', format('%d', deadline))
    end
  end
  -- Last, because once a script has written anything, Redis lets it grow past `maxmemory`.
  if #deleted > 0 then
    call('DEL', unpack(deleted))
  end
end
