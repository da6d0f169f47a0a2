"""The rig, the plan, shot tagging and the safety state."""
