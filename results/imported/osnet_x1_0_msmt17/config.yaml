# The overrides of this `reid test` run. MODEL.WEIGHTS is the output of `reid zoo import osnet_x1_0_msmt17.pth`.
MODEL:
  WEIGHTS: osnet_x1_0_msmt17.safetensors
DATA:
  NAME: market1501
TEST:
  MULTI_QUERY: false
PRECISION: float32
