"""The arrays that anysize makes."""
