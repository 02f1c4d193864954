# Always the likeliest token.
temperature: 0
