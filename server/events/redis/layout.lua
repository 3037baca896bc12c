-- What the scripts of the stream and of the presence store share. The build puts it before each.
-- Redis runs each call alone. The keys are described in docs/events.md.
local LAYOUT_VERSION = '1'
local DEPARTED_SECONDS = 86400

local call = redis.call
local taken = 0
local function take()
  taken = taken + 1
  return ARGV[taken]
end
local function take_number() return tonumber(take()) end
local function take_flag() return take() == '1' end
-- Lua and cjson would round it to 14 digits.
local function whole(number) return string.format('%.0f', number) end

local prefix, boot, lease = take() .. ':', take(), take_number()
local meta, stream = prefix .. 'meta', prefix .. 'events'
local presence, leases = prefix .. 'presence', prefix .. 'leases'
local unstreamed, debtors = prefix .. 'unstreamed', prefix .. 'debtors'
local unsaid = prefix .. 'unsaid'
local function node_key(of) return prefix .. 'node:' .. of end
local function owed_key(of) return prefix .. 'owed:' .. of end
local function number_in(key, field) return tonumber(call('HGET', key, field)) or 0 end

local clock = call('TIME')
local micros = clock[1] * 1000000 + clock[2]
local now = math.floor(micros / 1000)

local version = call('HGET', meta, 'version')
if version and version ~= LAYOUT_VERSION then
  return redis.error_reply('ERR the keys under this prefix have layout version ' .. version ..
                           ', and this release knows ' .. LAYOUT_VERSION)
end

-- An announcement is an `online` or `offline`. From the store's decision until it is in the stream,
-- it has a ticket in `unstreamed`. Tickets sort by identity and then by order, as UTF-8 has no 255.
local function ticket_of(identity, order, type, of)
  return identity .. '\255' .. string.format('%017.0f', order) .. ' ' .. type .. ' ' .. of
end

local function read_ticket(ticket)
  local order, type, of = string.match(ticket, '\255(%d+) (%a+) (.*)')
  return tonumber(order), type, of
end

local function tickets_range(identity)
  return '[' .. identity .. '\255', '(' .. identity .. '\255\255'
end

-- If an identity's tickets do not end in its state, then something without a ticket overtook them,
-- and the stream would be wrong to get them.
local function drop_overtaken(identity, is_online)
  local from, to = tickets_range(identity)
  local last = call('ZREVRANGEBYLEX', unstreamed, to, from, 'LIMIT', 0, 1)[1]
  if last and (select(2, read_ticket(last)) == 'online') ~= is_online then
    call('ZREMRANGEBYLEX', unstreamed, from, to)
  end
end

