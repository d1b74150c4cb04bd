-- The room's level script for DeepMind Lab. Python supplies the map, places things and ends episodes.
local game = require 'dmlab.system.game'
local tensor = require 'dmlab.system.tensor'

local WRITTEN = 0
local STEP_MILLISECONDS = 96  -- a tenth of a second on the engine's clock

local level = {}
local properties = {turn = 0}
local loaded = false

function level:writeProperty(key, value)
  properties[key] = value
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
    entity.origin = properties.start
    entity.angle = properties.heading
  elseif entity.classname == 'func_static' then
    entity.origin = properties.goal
  end
  return entity
end

-- At a time scale of exactly 1 the client nudges its clock every frame, which makes steps differ in length.
-- The fixed frame time overrides the scale itself.
function level:mapLoaded()
  game:console('set timescale 1.001')
end

-- Turns come in degrees, because the look action counts whole mouse pixels.
function level:modifyControl(controls)
  controls.lookLeftRight = properties.turn / STEP_MILLISECONDS
  properties.turn = 0
  return controls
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
