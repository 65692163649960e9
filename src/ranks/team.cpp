#include "ranks/team.h"
