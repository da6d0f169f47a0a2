"""What has changed in the tissue since its reference was taken, measured on cells that are fixed in it."""
