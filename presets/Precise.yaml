# Facts and code: little room for chance.
temperature: 0.2
top_k: 20
top_p: 0.9
min_p: 0.1
