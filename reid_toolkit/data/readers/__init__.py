"""One reader per dataset: a function from DATA.ROOT and the dataset's options to a Dataset."""

from reid_toolkit.data.readers import custom, llcm, market, msmt17, regdb, synthetic, sysu, viper

__all__ = ["custom", "llcm", "market", "msmt17", "regdb", "synthetic", "sysu", "viper"]
