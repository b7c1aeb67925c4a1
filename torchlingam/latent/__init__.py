"""Linear searches that allow for hidden common causes: ParceLiNGAM and RCD."""
