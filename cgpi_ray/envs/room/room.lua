-- The room's level script for DeepMind Lab. Python supplies the map, places things and ends episodes.
local game = require 'dmlab.system.game'
local tensor = require 'dmlab.system.tensor'

local WRITTEN = 0

local level = {}
local placement = {}
local loaded = false

function level:writeProperty(key, value)
  placement[key] = value
  return WRITTEN
end

-- An empty name restarts the map without loading it again.
function level:nextMap()
  local name = loaded and '' or 'room'
  loaded = true
  return name
end

function level:updateSpawnVars(entity)
  if entity.classname == 'info_player_start' then
    entity.origin = placement.start
    entity.angle = placement.heading
  elseif entity.classname == 'func_static' then
    entity.origin = placement.goal
  end
  return entity
end

function level:hasEpisodeFinished()
  return false
end

function level:customObservationSpec()
  return {{name = 'POSE', type = 'Doubles', shape = {3}}}
end

function level:customObservation()
  local player = game:playerInfo()
  return tensor.DoubleTensor{player.pos[1], player.pos[2], player.angles[2]}
end

return level
