#pragma once

#include "sparsetrain/dataset.hpp"
#include "sparsetrain/devices.hpp"
#include "sparsetrain/errors.hpp"
#include "sparsetrain/files.hpp"
#include "sparsetrain/model.hpp"
#include "sparsetrain/names.hpp"
#include "sparsetrain/parity.hpp"
#include "sparsetrain/predictor.hpp"
#include "sparsetrain/saving.hpp"
#include "sparsetrain/text.hpp"
#include "sparsetrain/trainer.hpp"
#include "sparsetrain/views.hpp"
