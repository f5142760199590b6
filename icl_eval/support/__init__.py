"""What every layer needs: errors, safe files, progress, hardware and model look-up."""
