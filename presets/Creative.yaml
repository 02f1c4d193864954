# Stories: a wide choice of words, with min-p to keep out nonsense.
temperature: 1.0
min_p: 0.03
repetition_penalty: 1.05
repetition_penalty_range: 512
