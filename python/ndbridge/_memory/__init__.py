"""Where memory comes from and when it goes: allocators, scopes and shared memory."""
