//! Hand-offs, races and worktrees on a host.
