"""What pages show and forms take, prepared for their templates."""
