-- Meters whose usage is a list of amounts, each of which counts until its own end.
--
-- The first stored number is their total. Entries follow in the order of their ends: an end, an
-- amount and perhaps a serial. A log's kind has a `header`, the `layout` and `size` of its head,
-- and an `entry_layout` and `entry_size`.
--
-- Lua hashes every string that it makes. So a log is kept in pieces, its head and then runs of
-- entries, and a change copies only one. An entry goes by its piece's index and its position there.

-- The log that is being worked on: its `generation`, `ends`, `total`, the head's `second` number,
-- and the `pieces`, which hold only entries that still count.
local log = {}

local function read_entry(text, at)
  local ends, amount = scan('<I6I8', text, at)
  return ends, amount < MAX_COUNT and amount or MAX_COUNT
end

local function start_log(generation)
  log.generation, log.ends, log.total, log.second, log.pieces = generation, now, 0, now, { '' }
end

-- Says whether a log is running at `key`.
local function load_log(key, kind)
  local pieces = values[key]
  if pieces and pieces[1] and scan('<H', pieces[1]) == kind.header then
    log.generation, log.ends, log.total, log.second = select(2, scan(kind.layout, pieces[1]))
    -- A copy, since the list may be cancelled.
    log.pieces = { unpack(pieces) }
    return true
  end

  local text, size, first = load(key) or '', kind.entry_size, kind.size + 1
  local is_whole = #text >= first and (#text - kind.size) % size == 0
  local generation, ends, total, second =
    load_meter(key, kind.header, kind.layout, is_whole and #text)
  if ends and scan('<I6', text, #text - size + 1) ~= ends then
    -- A log ends with its last entry. No size is sound for one that does not.
    return load_meter(key, kind.header, kind.layout, false)
  elseif not generation then
    return false
  end
  local entry_end, amount = read_entry(text, first)
  while entry_end <= now do
    total, first = total > amount and total - amount or 0, first + size
    entry_end, amount = read_entry(text, first)
  end
  local piece_size = 128 * size
  pieces = { '', '', nil }
  for at = first, #text, piece_size do
    pieces[2 + (at - first) / piece_size] = text:sub(at, at + piece_size - 1)
  end
  log.generation, log.ends, log.total, log.second, log.pieces =
    generation, ends, total, second, pieces
  return true
end

local function count_entries(kind)
  local pieces, size = log.pieces, 0
  for nth = 2, #pieces do
    size = size + #pieces[nth]
  end
  return size / kind.entry_size
end

-- The first entry that has the six-byte `number` at this `offset`.
local function find_entry(kind, offset, number)
  local needle, pieces = pack('<I6', number), log.pieces
  for nth = 2, #pieces do
    local at = offset
    repeat
      at = pieces[nth]:find(needle, at + 1, true)
      if at and (at - offset - 1) % kind.entry_size == 0 then
        return nth, at - offset
      end
    until not at
  end
end

-- The first instant at which the total, which is above `level`, no longer is.
local function falls_to(kind, level)
  local left = log.total
  for nth = 2, #log.pieces do
    for at = 1, #log.pieces[nth], kind.entry_size do
      local ends, amount = read_entry(log.pieces[nth], at)
      left = left - amount
      if left <= level then
        return ends
      end
    end
  end
  return log.ends
end

-- The answer to a refused charge. A log may be long, so a charge answers with its outcome.
local function denied(kind, cost, limit)
  local DENIED, retry_at = 16, cost <= limit and falls_to(kind, limit - cost) or 0
  return pack('<Bi8i8i8i8', DENIED, limit, limit - log.total, log.ends, retry_at)
end

-- Takes an entry out, and returns its end and its amount.
local function remove_entry(kind, nth, at)
  local piece = log.pieces[nth]
  local ends, amount = read_entry(piece, at)
  log.total = log.total > amount and log.total - amount or 0
  if #piece == kind.entry_size then
    table.remove(log.pieces, nth)
  else
    log.pieces[nth] = piece:sub(1, at - 1) .. piece:sub(at + kind.entry_size)
  end
  return ends, amount
end

-- Puts `entry` after all that end by `ends`.
local function insert_entry(pieces, size, entry, ends)
  local nth = #pieces
  while nth > 1 and scan('<I6', pieces[nth]) > ends do
    nth = nth - 1
  end
  if nth == 1 then
    return table.insert(pieces, 2, entry)
  end
  local piece, before = pieces[nth], #pieces[nth]
  while scan('<I6', piece, before - size + 1) > ends do
    before = before - size
  end
  pieces[nth] = piece:sub(1, before) .. entry .. piece:sub(before + 1)
end

-- Stores the log, with a new entry unless its `amount` is 0. Returns the log's end, or nil if
-- nothing is left of it.
local function put_log(key, kind, ends, amount, serial)
  local pieces, total = log.pieces, in_range(log.total + amount)
  local entry = amount > 0 and pack(kind.entry_layout, ends, amount, serial)
  if entry and ends >= log.ends then
    pieces[#pieces + 1] = entry
  elseif not entry and #pieces == 1 then
    return put(key, false)
  else
    if entry then
      insert_entry(pieces, kind.entry_size, entry, ends)
    end
    ends = scan('<I6', pieces[#pieces], #pieces[#pieces] - kind.entry_size + 1)
  end
  pieces[1] = pack(kind.layout, kind.header, log.generation, ends, total, log.second)
  has_pieces = true
  put(key, pieces, (ends ~= log.ends or is_lone_key) and ends)
  return ends
end
