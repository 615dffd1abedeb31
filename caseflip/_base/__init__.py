"""What every other package leans on: errors, files, text and the JSON form."""
