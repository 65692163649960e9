// The ops that need no preparing. Each runs on all threads, and no result depends on how many there are.
#pragma once

#include "backend/cpu/work.h"
#include "graph/op.h"

namespace hone::cpu {

void run(const Accumulate& op);
void run(const Activation& op);
void run(const ActivationBackward& op);
void run(const Add& op);
void run(const Attention& op);
void run(const AttentionBackward& op);
void run(const Await& op);
void run(const ClampedSwiglu& op);
void run(const ClampedSwigluBackward& op);
void run(const ColumnSum& op);
void run(const Combine& op);
void run(const Copy& op);
void run(const CrossEntropy& op);
void run(const CrossEntropyBackward& op);
void run(const Dequantize& op);
void run(const Dropout& op);
void run(const Fill& op);
void run(const FillNormal& op);
void run(const Gather& op);
void run(const GroupedMatmul& op);
void run(const GroupedOuterProduct& op);
void run(const GroupNorm& op);
void run(const GroupNormBackward& op);
void run(const Logistic& op);
void run(const Modulate& op);
void run(const Norm& op);
void run(const NormBackward& op);
void run(const OptimizerStep& op);
void run(const Patches& op);
void run(const Rope& op);
void run(const Route& op);
void run(const RouteBackward& op);
void run(const RowNorms& op);
void run(const RowStep& op);
void run(const RunSums& op);
void run(const Scatter& op);
void run(const Softmax& op);
void run(const SortTaps& op);
void run(const SortUses& op);
void run(const SplitLatent& op);
void run(const SplitLatentBackward& op);
void run(const Spread& op);
void run(const SumBags& op);
void run(const SumSquares& op);
void run(const Transfer& op);
void run(const Upsample& op);

}  // namespace hone::cpu
