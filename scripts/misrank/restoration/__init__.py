"""Context restoration: can restoring some intact signals repair a misranking?"""
