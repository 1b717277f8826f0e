-- The batch's view of its keys: what Redis holds, under the writes made so far. Each key is read
-- once and written once, however many lists use it. Keys go by their position in KEYS.

-- A value is false (absent), a string, a hash, or FOREIGN (a list, set or the like).
-- A hash is { size = number of fields, changed = { field = value }, stored = is it Redis's own }.
local FOREIGN = true
local NEVER = 0
local values, deadlines = {}, {}

-- The values as first read.
local old_values = {}

-- By code: function(key, position in `input`), which returns the packed outcome, the position of
-- the next operation, and whether it refused.
local operations = {}

-- The key that a fault is about.
local subject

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

local function read_value(name, expects_hash)
  local found = redis.pcall(expects_hash and 'HLEN' or 'GET', name)
  if type(found) == 'table' then
    local kind = call('TYPE', name).ok
    if kind ~= 'string' and kind ~= 'hash' then
      return FOREIGN
    end
    found = call(kind == 'hash' and 'HLEN' or 'GET', name)
  end
  return type(found) == 'number' and { size = found, changed = {}, stored = true } or found
end

-- The live value at `key`. Every key is loaded before it is put.
local function load(key, expects_hash)
  subject = key
  local value = values[key]
  if value == nil then
    local deadline = stored_deadlines[key]
    value = (deadline > now or deadline == NO_DEADLINE) and read_value(KEYS[key], expects_hash)
    values[key], old_values[key] = value, value
    deadlines[key] = deadline > now and deadline or NEVER
  end
  return value
end

-- The live string at `key`, or false. Anything else is the fault `if_other`.
local function load_string(key, if_other)
  local value = load(key)
  if value and type(value) ~= 'string' then
    error(if_other, 0)
  end
  return value
end

-- What the current list has changed, as (table, index, value before), so that it can be undone.
local journal, journaled = {}, 0

local function assign(target, index, value)
  local last = journaled + 3
  journal[last - 2], journal[last - 1], journal[last] = target, index, target[index]
  target[index], journaled = value, last
end

local function undo()
  for last = journaled, 3, -3 do
    journal[last - 2][journal[last - 1]] = journal[last]
  end
end

local function put(key, value, deadline)
  assign(values, key, value)
  if deadlines[key] ~= deadline then
    assign(deadlines, key, deadline)
  end
end

-- Stores the hash at a key. Defined by hashes.lua, without which no hash changes.
local commit_hash

local function commit()
  for key = 1, #KEYS do
    local value, deadline = values[key], deadlines[key]
    if type(value) == 'string' then
      if (deadline == NEVER and NO_DEADLINE or deadline) == stored_deadlines[key] then
        if value ~= old_values[key] then
          call('SET', KEYS[key], value, 'KEEPTTL')
        end
      elseif deadline == NEVER then
        call('SET', KEYS[key], value)
      else
        call('SET', KEYS[key], value, 'PXAT', format('%d', deadline))
      end
    elseif commit_hash and type(value) == 'table' then
      commit_hash(key, value, deadline)
    end
  end
  -- Last, because once a script has written anything, Redis lets it grow past `maxmemory`.
  for key = 1, #KEYS do
    if values[key] == false and old_values[key] then
      call('DEL', KEYS[key])
    end
  end
end
