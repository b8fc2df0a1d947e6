"""The texts on which earlier components are tried. They are model-written, and name no real person.

Stored selectors hold outputs for them by position, so none may be changed, added or removed.
They have many common words, topics and scripts, so that most vocabularies meet some of them.
"""

TEXTS = (
    "Thanks, this is great! I love it, and would buy it again. Best service, very good price.",
    "No, it's not what I wanted. The worst film: bad, slow and boring, so don't waste your time.",
    "Why was my card payment declined? Please cancel the order, and refund the money to my account",
    "how do i reset my password? cant log in, the app shows error 404 after the last update :(",
    "Dr. Maria Jensen of Acme Corp. met John Smith in London on Monday, 3 March 2014, at 10:30.",
    "Call +1 202-555-0143 or write to ann.lee@example.com. She lives at 12 High St, New York.",
    "The patient has had chest pain and fever for two days, and takes 500 mg of aspirin daily.",
    "The court held that the company shall pay $2.5 million, or 7% of sales, under the agreement.",
    "Google and the United Nations said that a new U.S. study of climate data may change the law.",
    "OMG we WON the game last night!!! so happy lol 😀 #football @sam_k\nsee you (and Bob) there",
    "A man and two children are playing with a dog outside, while a woman in red cooks some food.",
    "Yes, maybe: book a flight from Paris to Tokyo, then check if the hotel has a free room.",
    "Ich habe die Rechnung nicht bekommen, und das ist ein Problem für Frau Müller in Berlin.",
    "Je ne suis pas content de la commande, mais le service de Pierre Martin à Lyon est très bon.",
    "Hola, no puedo usar mi cuenta y el pedido de Ana García que llegó a Madrid es muy malo.",
    "Não gostei do produto, mas obrigado. Il prezzo non è buono per me, e la consegna è lenta.",
    "Het is niet goed en ik wil een antwoord. Det är inte bra och jag vet. Se ei ole hyvä ja on.",
    "To nie jest dobre i się psuje. Bu çok güzel ve bir sorun yok. Saya tidak suka yang ini dan",
    "Я не получил заказ, и это плохо. Иван Петров живёт в Москве. Δεν είναι καλό και το ξέρω.",
    "我 不 喜欢 这个 产品。王伟在北京的公司工作，服务很好，谢谢。",
    "田中さんは東京で働いています。この商品はとても良いです。 이 제품은 정말 좋아요. 감사합니다.",
    "هذا المنتج جيد ولكن لا أريد أن أدفع في القاهرة. זה לא טוב. यह अच्छा नहीं है और मैं दिल्ली में हूँ।",
    "def f(x): return x[0] + 1  # TODO fix null id=42; SELECT name FROM users WHERE a < 10",
    "qzxv",
)
