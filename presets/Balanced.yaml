# A good start for most chats.
temperature: 0.7
top_k: 40
top_p: 0.95
min_p: 0.05
