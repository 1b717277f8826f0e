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
