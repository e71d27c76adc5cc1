"""Makes a store a member of the desktop: `targets samp`, and `send` on Targets."""
