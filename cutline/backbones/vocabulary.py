"""The token ids that every stored tokenizer and caption model agree on.

VirTex pads with the unknown token. Here padding has its own id, so an unknown
character is still a target.
"""

PAD, UNK, SOS, EOS, MASK = range(5)
FIRST_PIECE = 5
TOKENIZER_FILE = "tokenizer.model"
