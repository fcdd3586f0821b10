"""Made-up texts. `⟦TYPE|value⟧` marks what must be found. Keys are put together here, so that no file holds one."""

import random
import re
import string


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length))


OPENAI_KEY = "sk" + "-proj-" + noise(48)
KEY_BODY = "\n".join(noise(64 + line) for line in range(4))
PRIVATE_KEY = "{0}BEGIN RSA {1}{0}\n{2}\n{0}END RSA {1}{0}".format("-" * 5, "PRIVATE" + " KEY", KEY_BODY)
PASSWORD = noise(7) + "#4q"
KEYS = [
    OPENAI_KEY,
    "sk" + "-ant-api03-" + noise(93),
    "AK" + "IA" + noise(16, string.ascii_uppercase + "234567"),
    "gh" + "p_" + noise(36),
    "github" + "_pat_" + noise(82),
    "AI" + "za" + noise(35),
    "xo" + "xb-" + noise(12, string.digits) + "-" + noise(24),
    "sk" + "_live_" + noise(24),
    "h" + "f_" + noise(34),
    ".".join(["ey" + "J" + noise(30), "ey" + "J" + noise(60), noise(43)]),
    PRIVATE_KEY,
]

MARKED = [
    "SSN: ⟦SSN|489-83-3413⟧, home ⟦PHONE|614-365-9882⟧",
    *(f"Use ⟦SECRET|{key}⟧ for now." for key in KEYS),
    "Write to ⟦EMAIL|jane.doe+news@mail.acme.co.uk⟧.",
    "<⟦EMAIL|o'brien@acme.io⟧>, '⟦EMAIL|bob@acme.io⟧', mailto:⟦EMAIL|ann@acme.io⟧",
    "Почта: ⟦EMAIL|иван@почта.рф⟧, 邮箱是⟦EMAIL|li@acme.cn⟧。",
    r"line\n⟦EMAIL|ann\u0040acme.io⟧\n",
    "⟦PHONE|+44 20 7946 0958⟧ or ⟦PHONE|(415) 555-2671⟧ or ⟦PHONE|415.555.2671 x12⟧",
    "It is ⟦PHONE|+14155552671⟧, then ⟦PHONE|1-800-555-2671⟧, then ⟦PHONE|415 555 2671⟧.",
    "Звоните ⟦PHONE|8 (912) 345-67-89⟧ или ⟦PHONE|+7 912 345-67-89⟧, тел. ⟦PHONE|89123456789⟧",
    "Au ⟦PHONE|06 12 34 56 78⟧, unter ⟦PHONE|030/1234567⟧, on ⟦PHONE|020 7946 0958⟧, at ⟦PHONE|0412-345 678⟧",
    "Try ⟦PHONE|+91-22 4567.8901⟧ or ⟦PHONE|0171-2345678⟧ or ⟦PHONE|+49 (0)30 123456⟧ or ⟦PHONE|0044 20 7946 0958⟧",
    "Try ⟦PHONE|415\u2011555\u20112671⟧ or ⟦PHONE|+1 (415) 555-2671⟧",
    '{"phoneNumber": "⟦PHONE|4155552671⟧", "mobile": ⟦PHONE|4155552672⟧}',
    "If you have questions about your order, reach us at ⟦PHONE|415-555-2671⟧.",
    "Pay with ⟦CREDIT_CARD|4111 1111 1111 1111⟧ 12/27 or ⟦CREDIT_CARD|378282246310005⟧.",
    "My card number is ⟦CREDIT_CARD|4532015112830367⟧, CVV ⟦SECRET|123⟧",
    "It was charged to ⟦CREDIT_CARD|5412-7534-9821-0047⟧ today",
    "Карта ⟦CREDIT_CARD|2200 0000 0000 0004⟧",
    "To ⟦IBAN|DE89 3704 0044 0532 0130 00⟧ and ⟦IBAN|GB29NWBK60161331926819⟧ today",
    "IBAN: ⟦IBAN|DE12 3456 7890 1234 5678 90⟧",
    "He is ⟦SSN|536-22-1847⟧; her social security number is ⟦SSN|536221848⟧.",
    "From ⟦IP|81.2.69.142⟧:443 and ⟦IP|2a02:6b8::2:242⟧ with ⟦MAC|00:1A:2B:3C:4D:5E⟧.",
    "IPv6:⟦IP|fe3a:12bc:9d0e:77aa:0b1c:4e5f:a6b7:c8d9⟧ and ip:⟦IP|2a02:6b8::3⟧",
    "Паспорт ⟦GOV_ID|45 08 123456⟧, ИНН ⟦GOV_ID|500100732259⟧, СНИЛС ⟦GOV_ID|112-233-445 95⟧",
    "паспорт серия ⟦GOV_ID|4508 № 123456⟧; passport no. ⟦GOV_ID|X1234567⟧",
    f"postgres://app:⟦SECRET|{noise(12)}⟧@db.internal:5432/app",
    f"Server=db;User Id=sa;Password=⟦SECRET|{PASSWORD}⟧;Encrypt=true",
    f"The password for the admin account is ⟦SECRET|{PASSWORD}⟧.",
    f"Your temporary password, ⟦SECRET|{PASSWORD}⟧, expires soon.",
    f"Reset the password immediately using ⟦SECRET|{PASSWORD}⟧ please",
    f"Log in with the credentials jane and ⟦SECRET|{PASSWORD}⟧.",
    f"**Password:** ⟦SECRET|{PASSWORD}⟧\n<password>⟦SECRET|{PASSWORD}⟧</password>",
    f'<user_password type="str">⟦SECRET|{PASSWORD}⟧</user_password> <th>PIN</th>\n<td class="x">⟦SECRET|4821⟧</td>',
    f"Мой пароль: ⟦SECRET|{PASSWORD}⟧",
    f'{{"password": "⟦SECRET|{PASSWORD}⟧", "pin": ⟦SECRET|4821⟧}}',
    f"export AWS_SECRET_ACCESS_KEY=⟦SECRET|{noise(40)}⟧\nAuthorization: Bearer ⟦SECRET|{noise(32)}⟧",
    f'api_key = "⟦SECRET|{noise(32, "0123456789abcdef")}⟧"',
    f"setPassword(\"⟦SECRET|{PASSWORD}⟧\"); define('DB_PASSWORD', '⟦SECRET|{PASSWORD}⟧'); pw: ⟦SECRET|{PASSWORD}⟧",
    f'<add key="ApiKey" value="⟦SECRET|{noise(20)}⟧"/>\n- name: DB_PASSWORD\n  value: "⟦SECRET|{PASSWORD}⟧"',
    f"CREATE USER bob IDENTIFIED BY '⟦SECRET|{PASSWORD}⟧';\nDB_PASS=⟦SECRET|sunshine⟧\nTOKEN_RO=⟦SECRET|{noise(30)}⟧",
    "Aadhaar ⟦GOV_ID|2345 6789 0124⟧, CPF ⟦GOV_ID|529.982.247-25⟧, PESEL ⟦GOV_ID|44051401359⟧",
    "GET /Hosts/⟦IP|81.2.69.142⟧ over TCP/⟦IP|81.2.69.143⟧ by ⟦EMAIL|legit@acme.io⟧",
    "Her number is ⟦PHONE|9876543210⟧.",
    "AHV ⟦SSN|756.9217.0769.85⟧. Иван, ⟦PHONE|89161234567⟧, серия ⟦GOV_ID|4508 номер 123456⟧",
    "Your PIN is ⟦SECRET|4821⟧. The card security code is ⟦SECRET|731⟧.",
    f"curl -s -u ann:⟦SECRET|{PASSWORD}⟧ localhost; mysqldump -u root -p⟦SECRET|{PASSWORD}⟧ shop",
    f"sshpass -p '⟦SECRET|{PASSWORD}⟧' ssh -p 2222 box\ndocker login -u ci -p ⟦SECRET|{PASSWORD}⟧",
    "define( 'DB_PASSWORD', '⟦SECRET|sunshine42⟧' );",
    "Сменил пароль на ⟦SECRET|Kofe3352⟧. Пин-код карты ⟦SECRET|4821⟧. ИНН/КПП ⟦GOV_ID|5476283955⟧/540601001",
    f"bot 7012345678:⟦SECRET|AA{noise(33)}⟧ posts to https://hooks.slack.com/services/T0A1/B0B2/⟦SECRET|{noise(24)}⟧.",
    "Вот он: ⟦GOV_ID|112-233-445 95⟧.",
    "txn,card,amount\n17,⟦CREDIT_CARD|4111111111111111⟧,19.99",
    "ФИО;Телефон;СНИЛС\nИван;⟦PHONE|79211613956⟧;⟦GOV_ID|112-233-445 95⟧",
    "| Name | Phone | Total |\n|---|---|---|\n| Ann | ⟦PHONE|4155552671⟧ | 12 |",
    "The caller (⟦PHONE|4155552671⟧) hung up. Llámame al ⟦PHONE|662 736 999⟧.",
]

HARMLESS = [
    "Tracking: 9400 5875 6803 3304 1978 66",
    "Upgrade from 1.2.3 to v10.4.1.2, version 4.0.30.1, Chrome 120.0.6099.109, or pkg@1.2.3 and logo@2x.png.",
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, sha256:" + noise(64, "0123456789abcdef"),
    "id 550e8400-e29b-41d4-a716-446655440000 and 12345678-1234-1234-1234-123456789012",
    "At 2026-03-14T15:09:26.535Z, 2026-03-14 15:09:26, 14.03.2026, 1710428966 or 1710428966535.",
    "Order 112-3456789-1234567, order #4155552671, order number 415-555-2671, invoice 4111111111111111.",
    "It costs $1,234,567.89 or 1 234 567 руб; pi is 3.14159265358979; 2**64 = 18446744073709551616.",
    "ISBN 978-3-16-148410-0, ZIP 94103-1234, at 37.7749295, -122.4194155, in 1990-2020.",
    "Sizes: 1024 2048 4096 8192 and 100 200 300 400 500.",
    "Mozilla/5.0 (X11) Chrome/120.0.0.0 Safari/537.36 Edg/120.0.0.0 OPR/106.0.0.0",
    "git clone git@github.com:acme/site.git && ssh -T git@gitlab.com",
    "a[1::2], std::vector, Face::add, @decorator, 12:30:45, 2a02::6b8::242",
    "password = request.form['password']\ntoken = get_token(user)\napi_key = os.environ['API_KEY']",
    'password: ${DB_PASSWORD}\napi_key = "your-api-key"\n"password": "********"\npassword: str',
    "The password is incorrect. Your password must be 8-12 characters. Passwords are hashed with PBKDF2-SHA256.",
    "A password reset link expires in 24 hours; the password field uses bcrypt and OAuth2 or Argon2id.",
    "max_tokens=4096, next_page_token=" + noise(24) + ", primary key user_id, pip install scikit-learn-intelex-2024",
    "postgres://user:${PASSWORD}@localhost/db and https://acme.io:8443/a@b",
    "def login(username, password, remember=False): return check(password, user.passwordHash256)",
    f'fields = ["password", "email2"]; key_id={noise(24)}; token_file: /run/a1b2c3; getPassword("user1"); auth: oauth2',
    "It passes to func2, which exits with code 4821 or status code 404.",
    "ИНН 500100732250 не прошёл проверку, заказ 4508 123456",
    "mysql -u root -p shop; mkdir -p build/out; curl -u ann:$TOKEN host; curl -u user:password host; run -u 1000:1000",
    "Installed opencv-python-4.9.0.80 and types-requests==2.31.0.6",
    'password VARCHAR(255) NOT NULL; getenv("DB_PASSWORD", "postgres"); паспорт изделия, ГОСТ 12.2.007.0-75',
    "name,order,phone\nAnn,4155552671,none",
]

_MARK = re.compile(r"⟦(\w+)\|(.*?)⟧", re.DOTALL)


def unmarked(marked):
    return _MARK.sub(r"\2", marked)


def values(marked):
    return _MARK.findall(marked)


TEXTS = [*map(unmarked, MARKED), *HARMLESS]
