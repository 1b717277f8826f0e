-- The batch's view of its keys: what Redis holds, under the writes made so far. Each key is read
-- at most once and written once, however many lists use it.

-- An empty array that need not grow, which would cost more than filling it.
local function with_room(size)
  return size > 1 and { unpack({}, 1, size) } or { nil }
end

-- A value is false (absent), a string, a hash as hashes.lua keeps it, or OPAQUE: not a string.
-- The last two have a length of 0. It is nil until it is read.
local OPAQUE = {}
local values, deadlines = with_room(#KEYS), with_room(#KEYS)

-- For each value to be written: true if it has a new deadline and false if not. On a sole key, a
-- step may instead leave a patch: here an offset as text, and in `values` the bytes that go there.
local changes = with_room(#KEYS)

-- The keys up to `last_sole` are named by one step each, so their draft is never read back. Those
-- after `last_usual` are expected to be absent: new ids, markers and values to set.
local is_lone_key = #KEYS == 1
local last_sole, last_usual = is_lone_key and 0 or input[2], input[3]
if last_usual < #KEYS and call('EXISTS', unpack(KEYS, last_usual + 1)) == 0 then
  for key = last_usual + 1, #KEYS do
    values[key] = false
  end
end

-- Whether a string has been written as an array of its pieces. `load` joins them.
local has_pieces = false

-- The client cannot know how much a list reads. Once this many bytes are read, the rest wait.
local bytes_left = 2 ^ 22

-- Reads the strings around `key`. One command for them all could copy hundreds of megabytes.
local function fetch(key)
  local first, last = key - (key - 1) % 32, key <= last_usual and last_usual or #KEYS
  last = first + 31 < last and first + 31 or last
  local values, before, size, missing = values, first - 1, 0, nil
  local strings = call('MGET', unpack(KEYS, first, last))
  for nth = first, last do
    local value = strings[nth - before]
    if values[nth] ~= nil then
      size = size + #(value or '')
    elseif value then
      values[nth], size = value, size + #value
    else
      missing = missing or {}
      values[nth], missing[#missing + 1] = false, KEYS[nth]
    end
  end
  bytes_left = bytes_left - size
  -- MGET answers for a key of another type as for a missing one.
  if missing and call('EXISTS', unpack(missing)) > 0 then
    local sought = 1
    for nth = first, last do
      if KEYS[nth] == missing[sought] then
        values[nth], sought = call('EXISTS', KEYS[nth]) > 0 and OPAQUE, sought + 1
      end
    end
  end
  return values[key]
end

-- The value at `key`. Redis keeps a key through its deadline millisecond, so a value may have
-- expired unless `deadline_of` has been asked first. Busy callers look in `values` themselves.
local function load(key)
  local value = values[key]
  if has_pieces and value and value[1] then
    value = table.concat(value)
    values[key] = value
  end
  return value or value == nil and fetch(key)
end

-- What PEXPIRETIME would give. PTTL is exact if the clock did not tick around it.
local function deadline_by_pttl(name)
  local instant = now
  while true do
    local before, ttl = instant, call('PTTL', name)
    if ttl < 0 then
      return ttl
    end
    instant = clock()
    if instant == before then
      return instant + ttl
    end
  end
end

-- When `key` expires, or false if it is not live.
local function deadline_of(key)
  if values[key] == false then
    return false
  end
  local deadline = deadlines[key]
  if not deadline then
    deadline = has_pexpiretime and call('PEXPIRETIME', KEYS[key]) or deadline_by_pttl(KEYS[key])
    if deadline == -1 then
      deadline = NEVER
    end
    deadlines[key] = deadline
  end
  if deadline > now then
    return deadline
  end
  values[key] = false
  return false
end

-- Whether the current list may yet be cancelled after a write. If so, what it has changed is kept
-- as (table, index, value before).
local undoable, journal, journaled = false, {}, 0

local function journal_entry(target, index)
  local journal, last = journal, journaled + 3
  journal[last - 2], journal[last - 1], journal[last] = target, index, target[index]
  journaled = last
end

-- Without a `deadline`, the key keeps the one that it has.
local function put(key, value, deadline)
  if undoable then
    journal_entry(values, key)
    journal_entry(changes, key)
    if deadline then
      journal_entry(deadlines, key)
    end
  end
  values[key] = value
  if deadline then
    deadlines[key], changes[key] = deadline, true
  elseif not changes[key] then
    changes[key] = false
  end
end

-- Stores the hash at a key. Defined by hashes.lua, without which no hash changes.
local commit_hash

local function commit()
  local call, KEYS, values, changes = call, KEYS, values, changes
  local deleted, last_deadline, its_text
  for key = 1, #KEYS do
    local change = changes[key]
    if change and change ~= true then
      call('SETRANGE', KEYS[key], change, values[key])
    elseif change ~= nil then
      local value, deadline = has_pieces and load(key) or values[key], change and deadlines[key]
      if not value then
        deleted = deleted or {}
        deleted[#deleted + 1] = KEYS[key]
      elseif #value == 0 and value ~= '' then
        commit_hash(key, value, deadline)
      elseif not deadline then
        call('SET', KEYS[key], value, 'KEEPTTL')
      elseif deadline == NEVER then
        call('SET', KEYS[key], value)
      else
        if deadline ~= last_deadline then
          last_deadline, its_text = deadline, format('%d', deadline)
        end
        call('SET', KEYS[key], value, 'PXAT', its_text)
      end
    end
  end
  -- Last, because once a script has written anything, Redis lets it grow past `maxmemory`.
  if deleted then
    call('DEL', unpack(deleted))
  end
end

-- For a `value` at `key` that is no sound record of ours with the two-byte `header`: raises its
-- fault, unless it has expired. Ours start with 0xFC, then a byte of version (1) and kind.
local function reject(key, value, header, if_other)
  if deadline_of(key) then
    local magic, tag = string.byte(type(value) == 'string' and value or '', 1, 2)
    local ours = magic == 0xFC and tag and (tag * 256 + magic == header or tag < 0x10 or tag > 0x1F)
    error(ours and UNREADABLE or if_other, 0)
  end
end
