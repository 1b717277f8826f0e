-- Our own records start with the byte 0xFC, then a byte of version (1) and kind.

-- Raises the fault for a `value` that is no sound record with the two-byte `header`.
local function reject(value, header, if_other)
  local magic, tag = string.byte(value, 1, 2)
  local ours = magic == 0xFC and tag and (tag * 256 + magic == header or tag < 0x10 or tag > 0x1F)
  error(ours and UNREADABLE or if_other, 0)
end
