"""From a tracker's output to identities: track files, video cropping, linking and its metrics."""
