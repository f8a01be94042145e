#pragma once

#include "runtime/host/store/content.h"

/* Deletes what crashes left behind, and the owner's tools volumes that no space uses. */
int store_prune(const struct store *store, struct pruned *pruned);
