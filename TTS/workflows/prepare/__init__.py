"""From long recordings, with or without their text, to a dataset in LJSpeech's layout."""
