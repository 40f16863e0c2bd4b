"""The files that we write into a workspace, and those that we import from one."""
